"""The options that choose a device, which several commands take."""

import click

from opgen.emulator.gpus import DEFAULT_GPU, DEVICES, GPUS

device_option = click.option(
    "--device",
    type=click.Choice(DEVICES),
    help="Where kernels run. `emulated` gives torch a CUDA device with no GPU. Default: cpu.",
)
gpu_option = click.option(
    "--gpu",
    type=click.Choice(list(GPUS), case_sensitive=False),
    metavar="NAME",
    help=f"What the emulated device claims to be: {', '.join(GPUS)}. Default: {DEFAULT_GPU}.",
)
extension_option = click.option(
    "--extension",
    "extensions",
    multiple=True,
    metavar="NAME=PATH",
    help="Build this C++ or CUDA file, or folder, for the emulated device, as NAME. Repeatable.",
)
