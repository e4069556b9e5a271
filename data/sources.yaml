# Where each named data set comes from. README.md beside this file gives the terms and citations.
ml100k:
  label: ML100K
  min_rating: 4
  timed: true
  files:
    - name: u.data
      digest: sha256:06416e597f82b7342361e41163890c81036900f418ad91315590814211dca490
      origins:
        - url: https://files.grouplens.org/datasets/movielens/ml-100k.zip
          digest: md5:0e33842e24a9c977be4e0107933c0723
          member: ml-100k/u.data
        - wheel: recbole==1.2.1 # read as an archive, never installed
          digest: sha256:9c9948202011f37eb0a7c6768129313f00d6403ad221ec940d5e2d5d5f33a407
          member: recbole/dataset_example/ml-100k/ml-100k.inter
          header_lines: 1
ml1m:
  label: ML1M
  files: # the three parts of one published copy together hold every pair
    - name: ML1M-copy1-train
      digest: sha256:4a1b43248c97181e069cd78d069dd187cb29f6cc87d67a82789578d3f1314825
      origins:
        - url: https://raw.githubusercontent.com/PengQ94/P-NSMF/b900e205d60f219ae3c2d78b2961a5886a50c0a7/data/ML1M-TXT-FORMAT/ML1M-copy1-train
    - name: ML1M-copy1-valid
      digest: sha256:f287a16c3b4cc9aa055e3df02d26524bf964c434fd38e93d13bc927053644b8f
      origins:
        - url: https://raw.githubusercontent.com/PengQ94/P-NSMF/b900e205d60f219ae3c2d78b2961a5886a50c0a7/data/ML1M-TXT-FORMAT/ML1M-copy1-valid
    - name: ML1M-copy1-test
      digest: sha256:0fea27bfa561a2a4610fdce5dcf8991f9152aa59c91646892d09b1bc1f8d501d
      origins:
        - url: https://raw.githubusercontent.com/PengQ94/P-NSMF/b900e205d60f219ae3c2d78b2961a5886a50c0a7/data/ML1M-TXT-FORMAT/ML1M-copy1-test
usertag:
  label: UserTag
  files:
    - name: UserTag-copy-0
      digest: sha256:a233b22e641c0f26443c2d27c2b532eed839d29ea1e7b9ee94924800ccdc4382
      origins:
        - url: https://raw.githubusercontent.com/RunlongYu/Collaborative-List-and-Pairwise-Filtering-from-Implicit-Feedback/03dafbc810fa84703644f5d680271299f9517444/UserTag-TXT-FORMAT/UserTag-copy-0
netflix5k5k:
  label: Netflix5K5K
  files:
    - name: NF5kUsers5kItemsHalfHalf-copy1-train
      digest: sha256:bdac5079d4d9e3fbab156e5f6c06df34d9a1a32a2820d39a99d5d65f378da0af
      origins:
        - url: https://raw.githubusercontent.com/PengQ94/P-NSMF/b900e205d60f219ae3c2d78b2961a5886a50c0a7/data/Netflix5K5K-TXT-FORAMT/NF5kUsers5kItemsHalfHalf-copy1-train
    - name: NF5kUsers5kItemsHalfHalf-copy1-valid
      digest: sha256:fae1cee149ab0034d63a810b2b1a3aa677bf40435b65b6b678a61ae2b05c7cb7
      origins:
        - url: https://raw.githubusercontent.com/PengQ94/P-NSMF/b900e205d60f219ae3c2d78b2961a5886a50c0a7/data/Netflix5K5K-TXT-FORAMT/NF5kUsers5kItemsHalfHalf-copy1-valid
    - name: NF5kUsers5kItemsHalfHalf-copy1-test
      digest: sha256:47c111872093c93dfb947259dd942a833836ffd21f04cf0e8d0748182381031d
      origins:
        - url: https://raw.githubusercontent.com/PengQ94/P-NSMF/b900e205d60f219ae3c2d78b2961a5886a50c0a7/data/Netflix5K5K-TXT-FORAMT/NF5kUsers5kItemsHalfHalf-copy1-test
gowalla:
  label: Gowalla
  divided: true
  files:
    - name: train.txt
      digest: sha256:7244696fdeb23911319cf7b689f2e15a3c4c92549c873a5677b44e3f13cc3e62
      origins:
        - url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/gowalla/train.txt
    - name: test.txt
      digest: sha256:099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3
      origins:
        - url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/gowalla/test.txt
amazon-cds:
  label: Amazon CDs
  divided: true
  files:
    - name: train.txt
      digest: sha256:dffb4e0cb45813f752ebe4c201a6c35aeb2755289b39b89bc1c148df8afcbd0c
      origins:
        - url: https://raw.githubusercontent.com/xue-pai/UltraGCN/b220010d62af08bd895963a3d71c7c8e55ee1f56/data/amazoncds/train.txt
    - name: test.txt
      digest: sha256:5ad687ad2d00d7b3da4b366736aa606a63b3df5a53502ffc860f40990d7d6c36
      origins:
        - url: https://raw.githubusercontent.com/xue-pai/UltraGCN/b220010d62af08bd895963a3d71c7c8e55ee1f56/data/amazoncds/test.txt
ml1m-m1:
  label: ML1M-m1
  divided: true
  files:
    - name: train.txt
      digest: sha256:f088986b22f14f17136f9c4ef6f1269201f83dfb9ce259f1fd4ed46d72a92599
      origins:
        - url: https://raw.githubusercontent.com/xue-pai/UltraGCN/b220010d62af08bd895963a3d71c7c8e55ee1f56/data/ml-1m/train.txt
    - name: test.txt
      digest: sha256:7ca364f7f9321417b521745833b12719a2feb13253bccece2c04d5afe9fc3e15
      origins:
        - url: https://raw.githubusercontent.com/xue-pai/UltraGCN/b220010d62af08bd895963a3d71c7c8e55ee1f56/data/ml-1m/test.txt
yelp2018:
  label: Yelp2018
  divided: true
  files:
    - name: train.txt
      digest: md5:1b8b5d22a227e01d6de002c53d32b4c4
      origins:
        - url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/yelp2018/train.txt
    - name: test.txt
      digest: md5:0d57d7399862c32152b045ec5d2698e7
      origins:
        - url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/yelp2018/test.txt
amazon-book:
  label: Amazon Books
  divided: true
  files:
    - name: train.txt
      digest: md5:c916ecac04ca72300a016228258b41ed
      origins:
        - url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/amazon-book/train.txt
    - name: test.txt
      digest: md5:30f8ccfea18d25007ba9fb9aba4e174d
      origins:
        - url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/amazon-book/test.txt
demo: # generated, so it has no file
  label: demo (synthetic)
