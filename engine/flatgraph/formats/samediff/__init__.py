"""SameDiff's FlatGraph format."""
