"""Reading the tables that users and their tools write."""
