"""The process that owns a `LoopbackCluster`'s nodes. It reads orders to add or kill one, as lines of JSON."""

import json
import os
import socket
import sys


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def with_only_the_jobs_api(start):
    """PACT uses no other part of the dashboard, and each is a process that works all the time.

    Only the head needs a whole agent, and only to start jobs.
    """

    def start_process(command, kind, **options):
        if kind == "dashboard" and not any(word.startswith("--modules-to-load") for word in command):
            command = [*command, "--modules-to-load=JobHead,NodeHead"]
        if kind == "raylet" and "TAKES_JOBS" not in os.environ:
            command = [f"{word} --minimal" if "--dashboard_agent_command" in word else word for word in command]
        return start(command, kind, **options)

    return start_process


def serve():
    """Until its input closes, which it also does when the tests die."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from ray._private import services
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    services.start_ray_process = with_only_the_jobs_api(services.start_ray_process)
    # Without a dashboard, Ray would still start its process, for usage statistics.
    start_api_server = Node.start_api_server
    Node.start_api_server = lambda node, **options: options["include_dashboard"] and start_api_server(node, **options)
    cluster, nodes, common = Cluster(), {}, dict(os.environ)
    try:
        for order in map(json.loads, sys.stdin):
            if "kill" in order:
                cluster.remove_node(node := nodes.pop(order["kill"]), allow_graceful=False)
            else:
                os.environ.clear()
                os.environ.update(common | order["env"])
                own = {"object_store_memory": 80 * 2**20, "dashboard_agent_listen_port": free_port()}
                # Nodes on one machine share a folder, and would install a job's packages over each other.
                own["runtime_env_dir_name"] = f"runtime-{order['add']}"
                try:
                    node = nodes[order["add"]] = cluster.add_node(**own, **order["params"])
                except Exception as error:  # It fails one test, and the cluster stays for the others.
                    print(json.dumps({"error": repr(error)}), file=answers, flush=True)
                    continue
            print(json.dumps({"id": node.node_id, "address": cluster.address}), file=answers, flush=True)
    finally:
        for node in reversed(nodes.values()):
            cluster.remove_node(node, allow_graceful=False)


if __name__ == "__main__":
    serve()
