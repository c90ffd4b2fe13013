"""Stages with no chemistry in them. Workers import them by name."""

import os

from delaysweep.sweeps.stages import Failure, Output, Stage


def _double(tasks):
    if any(task.settings == "crash" for task in tasks):
        os._exit(1)
    return [
        Failure("negative")
        if task.settings < 0
        else Output({"value": 2 * task.settings, "seed": task.seed})
        for task in tasks
    ]


def _add(tasks):
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return [
        Output({"value": sum(o.metrics["value"] for o in task.inputs["source"]), "gpus": gpus})
        for task in tasks
    ]


DOUBLE, ADD = Stage("double", 1, _double), Stage("add", 1, _add)
