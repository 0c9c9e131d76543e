"""How high will it get, where, and with what chance?"""
