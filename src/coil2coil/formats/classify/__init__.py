"""What a file holds, going by its words and its values. Each check gives None for a magnitude image."""
