"""Updates a cluster through its head's cable. See docs/update.md."""

from motewise.update.models import running_model
from motewise.update.rollout import Updated, update_cluster

__all__ = ["Updated", "running_model", "update_cluster"]
