"""What passes between the steps, and the machinery that runs them."""
