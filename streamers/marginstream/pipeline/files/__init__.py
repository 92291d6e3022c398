"""The pipelines that read files and pipes: ``replay`` and ``fit``."""
