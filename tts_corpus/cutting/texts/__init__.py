"""The texts of long recordings, from the files that people have to words with phones."""
