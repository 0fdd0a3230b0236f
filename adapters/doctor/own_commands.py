"""A Django project's own worker commands, whose start-up work `watchbill run` does not do."""

import sys
from pathlib import Path

from watchbill.adapters.doctor.finding import Finding
from watchbill.adapters.rq.init.own_commands import ADVICE, describe, is_worker_command


def findings() -> list[Finding]:
    """Call it once the applications are loaded."""
    registry = getattr(sys.modules.get("django.apps"), "apps", None)
    apps = registry.get_app_configs() if registry and registry.ready else ()
    files = (
        file for app in apps if app.name != "django_rq" for file in Path(app.path).glob("management/commands/*.py")
    )
    return [
        Finding(code="own_worker_command", severity="warning", message=describe(file), fix=ADVICE)
        for file in files
        if is_worker_command(file)
    ]
