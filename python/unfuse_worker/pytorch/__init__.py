"""The torch worker: eager against torch.compile. main.py starts it."""
