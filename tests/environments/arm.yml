# The Python for Arm in which the plugin's tests run. tests/arm/run.sh adds the wheels.
name: layerprof-arm
channels:
  - conda-forge
dependencies:
  - python 3.13.*
  - libstdcxx >=14
