"""The array libraries and devices that qgemm reads from and allocates on."""
