"""The model and Telegram. They share cores with what is measured, so they do as little as they can."""
