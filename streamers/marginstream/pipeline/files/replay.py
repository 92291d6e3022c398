"""Sets up the run loop for files and pipes, with a new model or from saved state."""

import logging
import math
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import msgspec

from marginstream import io
from marginstream.io.output.output_file import is_stream
from marginstream.io.output.reject_file import RejectFile, get_default_reject_path
from marginstream.io.output.table_writer import open_writer
from marginstream.io.state.notes import OutputNotes
from marginstream.io.state.positions import FileSourcePosition
from marginstream.io.state.store import get_state_file
from marginstream.pipeline.files.committer import StateCommitter
from marginstream.pipeline.files.source import ReplaySource
from marginstream.pipeline.loop import Loop
from marginstream.pipeline.model_factory import create_model, validate_saved_model
from marginstream.pipeline.observers.base import Observer
from marginstream.pipeline.observers.rate_limit import RateLimitObserver
from marginstream.pipeline.settings import ReplaySettings, Settings

log = logging.getLogger("marginstream")


class Replay:
    """One run over files. Entering it validates the input, the output and the state, and modifies none."""

    def __init__(self, settings: Settings, files: ReplaySettings, options: io.ReadOptions) -> None:
        if settings.frozen and files.state is None:
            raise io.InputError("--frozen needs a saved model; pass it with --state")
        self._settings = settings
        self._files = files
        self._options = options
        self._writer = open_writer(files.output_path, files.output_format) if files.output else None
        self.rejects = RejectFile(files.rejects or get_default_reject_path(files.output_path))
        self._store: io.StateStore | None = None

    def __enter__(self) -> Replay:
        with ExitStack() as stack:
            saved = None
            if self._files.state is not None and self._settings.frozen:
                saved = io.load_checkpoint(self._files.state)
            elif self._files.state is not None:
                self._store = stack.enter_context(io.StateStore(self._files.state))
                saved = self._store.read_checkpoint()
            self._validate_output_paths()
            if saved is not None:
                validate_saved_model(saved.model, self._settings, f"the model in {self._files.state}")
            source, is_resumed = self._open_source(saved)
            self.source = stack.enter_context(closing(source))
            self._start = None if saved is None else self._select_start(saved, is_resumed=is_resumed)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def run(self, observers: Sequence[Observer], stop_event: threading.Event) -> None:
        """Process the input until it ends or ``stop_event`` is set."""
        self.source.stop_event = stop_event
        if self._files.rate:
            observers = [*observers, RateLimitObserver(self._files.rate, stop_event)]
        self.source.get_max_batch_size = lambda: min(
            filter(None, (observer.get_max_batch_size() for observer in observers)), default=None
        )
        commits_periodically = self._writer is None or self._writer.supports_frequent_flush
        with io.FileSink(
            self._writer,
            self.rejects,
            include_names=self._settings.label is not None,
            durable=self._store is not None,
            keep_uncommitted=self._is_piped,
        ) as sink:
            # Invalid model options must be refused before the seek truncates the output.
            start = self._start or io.Checkpoint(create_model(self._settings))
            sink.seek(start.sink)
            Loop(
                start.model,
                self.source,
                sink,
                StateCommitter(self._store, self._describe_output()) if self._store else None,
                notes=start.notes,
                should_learn=lambda: not self._settings.frozen,
                observers=observers,
                commit_interval_seconds=self._files.commit_every if commits_periodically else math.inf,
                stop_event=stop_event,
            ).run()
        if self.source.error:
            raise self.source.error

    @property
    def _is_piped(self) -> bool:
        """Whether the input cannot be read a second time."""
        return self.source.is_unbounded and not self._files.follow

    def _describe_output(self) -> OutputNotes:
        path = self._files.output_path
        file_name = None if path is None or is_stream(path) else path.name
        return OutputNotes(file_name, self._files.output_format, self._is_piped)

    def _validate_output_paths(self) -> None:
        """Raise `InputError` if an output would overwrite an input, the state or another output."""
        files, settings = self._files, self._settings
        state_file = files.state and get_state_file(files.state)
        used_paths = [path for path in (*files.inputs, settings.metric) if path is not None]
        if files.output == "-":
            io.validate_output_path(None, used_paths)
        if state_file is not None:
            used_paths.append(state_file)
        for path in (files.output_path, self.rejects.path, settings.report):
            if path is not None:
                io.validate_output_path(path, used_paths)
                used_paths.append(path)

    def _open_source(self, saved: io.Checkpoint | None) -> tuple[ReplaySource, bool]:
        """Return the source, and whether it continues the input of the run that wrote ``saved``."""
        inputs, follow, options = self._files.inputs, self._files.follow, self._options
        if saved is None:
            return ReplaySource(io.FileSource(inputs, options, follow=follow)), False
        position = saved.source
        if position is None or (position.schema is None and self._settings.frozen):
            # A model that was saved from Python has feature names, but no schema.
            features = options.features or tuple(map(str, saved.model.describe().features)) or None
            return ReplaySource(
                io.FileSource(inputs, replace(options, features=features), follow=follow)
            ), False
        if self._settings.frozen and position.schema:
            schema = io.Schema.from_saved(position.schema)
            return ReplaySource(io.FileSource(inputs, options, follow=follow, schema=schema)), False
        file_source = io.FileSource(inputs, options, position, follow)
        if not isinstance(position, FileSourcePosition) or (partial := position.partial_batch) is None:
            return ReplaySource(file_source, position), file_source.is_resumed
        if not file_source.is_resumed:
            return ReplaySource(file_source, msgspec.structs.replace(position, partial_batch=None)), False
        file_source.close()  # It has verified the input up to the end of the partial batch.
        file_source = io.FileSource(inputs, options, partial.start, follow)
        return ReplaySource(file_source, partial.start, partial.processed_row_count), True

    def _select_start(self, saved: io.Checkpoint, *, is_resumed: bool) -> io.Checkpoint:
        """Return ``saved`` without the sink position and notes that do not apply to this input and output."""
        saved_output, path = saved.notes.output, self._files.output_path
        is_same_output = saved_output == self._describe_output()
        if is_resumed and is_same_output:
            log.info("Resuming from the state in %s.", self._files.state)
            return saved
        if is_resumed and self._files.follow:
            return replace(saved, sink=None)
        if is_resumed:
            file_name = saved_output and saved_output.file_name
            option = f"-o {file_name}" if file_name else "no output file"
            raise io.InputError(
                f"{self._files.state} has already read from this input, with {option}; use the same "
                "output options to resume, or add --frozen to label the input again"
            )
        if self._store and self._is_piped and is_same_output and path is not None and path.exists():
            return io.Checkpoint(saved.model, sink=saved.sink)
        return io.Checkpoint(saved.model)
