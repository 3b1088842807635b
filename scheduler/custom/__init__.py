"""Users' plugins: the node-by-node interface, and the checks that keep a plugin's mistakes to one pod."""
