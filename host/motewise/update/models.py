"""Finds the model that a cluster runs, since each board holds only its own part of it."""

from contextlib import suppress
from pathlib import Path

from motewise import link
from motewise._common import kinds
from motewise.cluster.classes import for_classes
from motewise.errors import MotewiseError
from motewise.flash import load_site_model
from motewise.site import Site
from motewise_core.model import Model


def running_model(site: Site, port: str, folder: Path) -> tuple[str, Model]:
    """Its name and tables: none if the site needs none, the starter, or one of the files in `folder`."""
    with link.connect(port) as head:
        identity = head.description.identity
    wanted = kinds.model_kind(site.sensor.model_kind)
    files = [str(path) for path in sorted(folder.iterdir()) if path.is_file() and kinds.kind_of(path) == wanted]
    for name in ["starter" if site.is_road else "none", *files]:
        with suppress(MotewiseError):  # a site that needs a model, or a damaged file
            model = load_site_model(site, name)
            if for_classes(model, site.classes).identity() == identity:
                return name, model
    raise MotewiseError(
        f"the head runs model {identity:04x}, which is not in {folder.resolve()}; name the model: motewise update MODEL"
    )
