"""What an analysis can show: findings, tables and charts."""
