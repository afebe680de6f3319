"""A GTP engine that plays at random for a while: python fake_engine.py [FAULT]"""

import random
import sys
import time

from sgfmill import boards, common

fault, board, played = [*sys.argv, ""][1], None, []
for line in sys.stdin:
    name, *arguments = line.split()
    answer = "= "
    if name == "boardsize":
        board, played = boards.Board(int(arguments[0])), []
    elif name == "set_random_seed":
        random.seed(arguments[0])
    elif name == "final_status_list":
        answer += " ".join(common.format_vertex(point) for _, point in board.list_occupied_points() if fault == "dead")
    elif name in ("play", "genmove"):
        if name == "play":
            point = common.move_from_vertex(arguments[1], board.side)
        else:  # only points with two empty neighbours, which are always legal
            empty = {point for point in board.board_points if not board.get(*point)} - set(played)
            free = [
                (y, x) for y, x in sorted(empty) if len(empty & {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)}) > 1
            ]
            point = random.choice(free) if free else None
            answer += {"illegal": "Z99", "resign": "resign"}.get(fault, common.format_vertex(point))
            time.sleep(60 * (fault == "hang"))
            if fault == "die":
                sys.exit("out of stones")
        if point:
            board.play(*point, arguments[0])
            played.append(point)
    print(answer, end="\r\n\r\n", flush=True)
