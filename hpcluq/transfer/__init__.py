"""What transport explains a movie, and where are its coherent sets?"""
