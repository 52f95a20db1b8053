"""Cases: what they hold, and the rules by which trains and people change them."""
