"""Few runs: an emulator in place of the model, and rounds of new runs where they sharpen the answer."""
