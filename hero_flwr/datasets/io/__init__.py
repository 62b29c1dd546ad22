"""File handling that readers share: archives, downloads, text and images."""
