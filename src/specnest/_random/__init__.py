"""The random stream: its definition and the engines that produce it."""
