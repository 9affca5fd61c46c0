"""Where a neural network's time goes, layer by layer.

    report = layerprof.run("resnet18.onnx", shapes=[(1, 3, 224, 224)])
    report = layerprof.profile(pytorch_model, images)
    print(report)

The work is done by the `layerprof` program, in a process of its own.
"""

from layerprof._compare import compare
from layerprof._plugin import inference_session, plugin_path
from layerprof._profile import Profile, profile, profile_generation
from layerprof._program import Error
from layerprof._report import Report, load
from layerprof._run import run, tune

__all__ = [
    "Error",
    "Profile",
    "Report",
    "compare",
    "inference_session",
    "load",
    "plugin_path",
    "profile",
    "profile_generation",
    "run",
    "tune",
]
