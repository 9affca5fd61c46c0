"""The parts of PyTorch profiling that must be in Python. Most modules in here import torch."""
