"""`deeprl play`: a game against a person at the terminal."""

from deeprl.alphago import drawing
from deeprl.alphago.agent import BoardAgent
from deeprl.alphago.games import COLOURS, IllegalMoveError
from deeprl.alphago.live import LiveGame
from deeprl.alphago.players import RESIGN


def play(agent: BoardAgent, person: int) -> None:
    """`person` is 0 to play Black and move first, or 1."""
    live, game = LiveGame(agent), agent.game
    example = game.move_names[game.shape[1] // 2 if game.drops else game.points // 2]
    hint = f"Type a move such as {example}, or {'pass, ' * game.is_go}undo, resign or quit."
    rules = f" Area scoring, komi {game.komi:g}." * game.is_go
    print(f"{game.name}: you are {COLOURS[person]} ({'XO'[person]}).{rules} {hint}")
    while not live.position.is_terminal():
        if live.position.current_player() != person:
            move, chance = live.reply(1 - person)
            if move == RESIGN:
                print("deeprl resigns. You win.")
                return
            print(f"deeprl plays {game.move_names[move]}, and rates its chances at {chance:.0%}.")
        else:
            print(f"\n{drawing.text(game, live.position)}\n")
            if not _take_turn(live, person, hint):
                return
    print(f"\n{drawing.text(game, live.position)}\n")
    if not game.is_go:
        print(f"Game over: {drawing.verdict(game.outcome(live.position))}.")
        return
    dead = " ".join(game.move_names[point] for point in live.dead_stones())
    print(f"Game over: {live.score()}. Dead stones: {dead or 'none'}.")


def _take_turn(live: LiveGame, person: int, hint: str) -> bool:
    """Returns whether the person plays on."""
    while True:
        try:
            typed = input("Your move: ").strip().lower()
        except EOFError:
            typed = "quit"
        if typed in ("resign", "quit", "q", "exit"):
            print("You resign. deeprl wins." if typed == "resign" else "\nThe game is left unfinished.")
            return False
        if typed == "undo" and len(live.moves) >= 2:
            live.set(live.moves[:-2])
            return True
        if typed in ("", "help", "?", "undo"):
            print("There is no move of yours to take back." if typed == "undo" else hint)
            continue
        try:
            live.play(person, live.game.move_of(typed))
            return True
        except IllegalMoveError as error:
            print(f"That cannot be played: {error}. {hint}")
