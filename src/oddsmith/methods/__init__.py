"""The statistical methods. Arrays go in, and plain results come out."""
