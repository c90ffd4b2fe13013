"""Three Ray nodes on loopback. Each line of input kills a node with SIGKILL and adds another."""

import os
import sys
import tempfile

from delaysweep.sweeps.ray_start import quiet_ray

with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as folder, quiet_ray(loopback=True):
    os.environ["RAY_TMPDIR"] = folder
    os.mkdir(f"{folder}/ray")
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 80 * 2**20, "include_dashboard": False}
    # Ray's default takes 15 s to notice a lost node.
    health = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 500,
        "health_check_failure_threshold": 4,
    }
    cluster = Cluster(True, head_node_args=small | {"num_cpus": 0, "_system_config": health})
    try:
        nodes = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(nodes.pop(0), allow_graceful=False)
            nodes.append(cluster.add_node(num_cpus=1, **small))
            print(flush=True)
    finally:
        cluster.shutdown()
