"""What is copied to the machines: the code folder, its ignore rules, and the stored files."""
