"""Click models: features from counters, learners, and how they are judged."""
