"""Speech recognisers, Whisper or CTC. torch and transformers are imported only when one listens."""
