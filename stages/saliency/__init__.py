"""Pictures to saliency maps and pairs of blurred copies."""
