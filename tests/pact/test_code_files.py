import pytest

from pact.packs.exporting import export_pack
from pact.packs.packer import PackOrder
from tests.support.loading import BASE, CASES, loaded

CODE = dict.fromkeys(("shop/__init__.py", "shop/server.py", "rules.ini", "unnamed.py"), "")
TOOLS = {
    "a word": ("command: python shop/server.py", {"shop/server.py"}),
    "a module": ("command: python -m shop.server", {"shop/__init__.py", "shop/server.py"}),
    "a flag's value": ("command: grade --rules=rules.ini", {"rules.ini"}),
    "a file after -m": ("command: grade -m rules.ini", {"rules.ini"}),
    "a function of a package": ("ref: shop:find", {"shop/__init__.py"}),
    "a function of its module": ("ref: shop.server:find", {"shop/__init__.py", "shop/server.py"}),
    "a word too long for a name": ("command: echo " + "é" * 200, set()),
}


@pytest.mark.parametrize("form", TOOLS)
def test_a_cluster_and_a_pack_agree_on_the_files_that_a_tool_names(tmp_path, form):
    tool, names = TOOLS[form]

    found = loaded(tmp_path, BASE | CASES | CODE | {"tools/a.yaml": tool})

    assert CODE.keys() & found.files == names
    assert CODE.keys() & export_pack(tmp_path, found.catalog, PackOrder()).pack.members == names
