"""The files through which an update outlasts a restart."""

ROOT = "/motewise"
CALLED_NAME = "called"
CALLED = ROOT + "/" + CALLED_NAME  # start the receiver, on the channel that this holds
TRY_NEW = ROOT + "/try"  # on trial: start the new version, once
# With a slot's letter: the `main.py` that ends a trial in that slot. Its name must sort after the folders', because
# a power cut during a rename can make littlefs hide the next entry until something is written.
MAIN_DRAFT = ROOT + "/main."
