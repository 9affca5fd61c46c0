# What builds the plugin for Arm on an x86 machine, and runs the result.
name: layerprof-arm-tools
channels:
  - conda-forge
dependencies:
  - gxx_linux-aarch64 14.*
  - sysroot_linux-aarch64 2.28.*
  - qemu-execve-aarch64 >=10,<11
