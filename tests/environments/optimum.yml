# Exports language and speech models with Optimum, which needs an older transformers than the tests.
name: layerprof-optimum
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - pytorch-cpu 2.10.*
  - torchvision 0.25.* *cpu*
  - pip:
      - optimum~=2.1
      - optimum-onnx<0.2
      - transformers<4.58
      - onnxruntime>=1.24.2,<1.25
      - onnxscript>=0.7,<0.8
      - timm>=1,<2
