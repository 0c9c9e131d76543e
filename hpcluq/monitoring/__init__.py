"""Where and when should the next measurements be made?"""
