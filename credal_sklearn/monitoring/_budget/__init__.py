"""The error budget: its accounts, how it steers, and where it is kept."""
