from observed import hook


def note(job, kind, error, traceback):
    hook(job.id, f"handler {kind.__name__}")
    if job.id == "handler-raises":
        raise RuntimeError("in the handler")
