"""The files through which an update outlasts a restart."""

ROOT = "/motewise"
CALLED_NAME = "called"
CALLED = ROOT + "/" + CALLED_NAME  # start the receiver, on the channel that this holds
TRY_NEW = ROOT + "/try"  # on trial: start the new version, once
MAIN_DRAFT = ".py"  # after a slot's name: the `main.py` that ends a trial in that slot
