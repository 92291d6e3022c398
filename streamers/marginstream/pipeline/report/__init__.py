"""The self-contained HTML page of ``--report``, and the model description that ``inspect`` shares."""
