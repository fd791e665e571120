"""Boards that are due at one moment must run in one order, however busy the host is."""

import threading
import time

from motewise.virtual import Air, Hardware

BROADCAST = b"\xff" * 6


def test_boards_that_send_at_the_same_moment_do_so_in_turn():
    air, sent = Air(), []
    boards = [Hardware(air=air) for _ in range(4)]
    for board in boards:
        board.radio.switch(0, True)
        board.radio.espnow.active(True)
        board.actor.hold()

    def run(board):
        board.spend(1000)
        time.sleep(0.02 * (len(boards) - board.number))  # the first is the slowest
        sent.append((board.number, air.timeline.now_us))
        board.radio.transmit(BROADCAST, b"wakes the others")
        board.actor.hold(False)

    threads = [threading.Thread(target=run, args=[board], daemon=True) for board in reversed(boards)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert sent == [(number, 1000) for number in range(4)]
