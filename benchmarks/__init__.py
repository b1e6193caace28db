"""Speed, memory and accuracy, each beside a peer or a limit measured in the same run."""
