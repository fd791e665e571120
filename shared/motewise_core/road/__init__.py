"""Road traffic: the microphone node, the head's counter, and the policies that decide who idles."""
