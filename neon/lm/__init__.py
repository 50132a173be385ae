"""Language models: what they are asked, what they answer, and the back ends that run them."""
