from hpcluq.cli import app

app(prog_name="hpcluq")
