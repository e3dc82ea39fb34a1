"""The programs that Flower and the containers start."""
