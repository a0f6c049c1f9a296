"""Changes to torch's own workings, which make a campaign quick or tell it what Inductor did."""
