"""The instructions that this processor has, which a program built for it may use."""

import platform
import re
import subprocess
import sys
from pathlib import Path

# The other flags tell of the kernel, hypervisor and microcode, which change under a build that still runs.
_X86_INSTRUCTIONS = re.compile(
    r"sss?e|pni|avx|amx|apx|fma|xop|f16c|bmi|tbm|abm|adx|popcnt|movbe|cx16|gfni|v?aes|v?pclmul|sha|3dnow|lahf"
)


def instruction_sets(cpuinfo: Path = Path("/proc/cpuinfo")) -> list[str]:
    """Their names, such as `avx2`, in order. Where the system lists none, the processor's model stands for them."""
    if sys.platform == "darwin":
        return [subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()]
    described = cpuinfo.read_text(errors="replace") if cpuinfo.exists() else ""
    if flags := re.search(r"^flags\s*:(.*)", described, re.MULTILINE):
        return sorted(filter(_X86_INSTRUCTIONS.match, flags[1].split()))
    others = re.search(r"^(?:[Ff]eatures|isa|cpu)\s*:(.*)", described, re.MULTILINE)
    return sorted(others[1].split()) if others else [platform.processor()]
