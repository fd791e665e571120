"""A head that publishes by itself, over sockets that it is given. See docs/wifi.md.

Nothing here blocks. Whatever must wait is a generator, which yields True to be resumed soon and False if there is no
hurry. The stock `umqtt.simple`, `ntptime` and `getaddrinfo` all block, and a head that blocks does not count.
Times are UTC in ms, which pass 2^30, so on a board this package allocates.
"""
