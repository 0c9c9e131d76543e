"""Which distribution of the parameters explains the observed series?"""
