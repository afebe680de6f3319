"""What is done with run folders: score, watch, compare and export."""
